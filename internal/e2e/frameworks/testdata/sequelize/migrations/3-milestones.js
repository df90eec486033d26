exports.up = async (db, Sequelize) => {
  const id = { type: Sequelize.BIGINT, primaryKey: true, autoIncrement: true };
  const to = (model) => ({ type: Sequelize.BIGINT, allowNull: false, references: { model, key: "id" }, onUpdate: "CASCADE", onDelete: "CASCADE" });
  await db.createTable("milestones", { id, tenant_id: to("tenants"), project_id: to("projects"), name: Sequelize.TEXT });
  await db.addConstraint("milestones", { type: "unique", fields: ["project_id", "name"] });
  await db.addColumn("tasks", "milestone_id", { ...to("milestones"), allowNull: true, onDelete: "SET NULL" });
};

exports.down = async (db) => {
  await db.removeConstraint("tasks", "tasks_milestone_id_fkey");
  await db.removeColumn("tasks", "milestone_id");
  await db.dropTable("milestones");
};
