class Milestones < ActiveRecord::Migration[6.1]
  def change
    create_table :milestones do |t|
      t.references :tenant, null: false, foreign_key: true
      t.references :project, null: false, foreign_key: true
      t.text :name
      t.index %i[project_id name], unique: true
    end
    add_reference :tasks, :milestone, foreign_key: { on_delete: :nullify }
  end
end
