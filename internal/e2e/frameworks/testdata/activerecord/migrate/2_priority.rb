class Priority < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def change
    add_column :tasks, :priority, :integer
    add_index :tasks, :priority, algorithm: :concurrently, name: "tasks_by_priority"
    up_only { execute "UPDATE tasks SET priority = 3 WHERE title LIKE 'seed%'" }
  end
end
