class Initial < ActiveRecord::Migration[6.1]
  def change
    create_table(:tenants) { |t| t.text :slug }
    create_table :projects do |t|
      t.references :tenant, null: false, foreign_key: true
      t.text :name
      t.integer :edits, default: 0
    end
    create_table :tasks do |t|
      t.references :tenant, null: false, foreign_key: true
      t.references :project, null: false, foreign_key: true
      t.text :title
      t.boolean :done, default: false
      t.index %i[project_id title], unique: true, name: "one_title"
    end
  end
end
