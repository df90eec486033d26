exports.up = async (db, Sequelize) => {
  const id = { type: Sequelize.BIGINT, primaryKey: true, autoIncrement: true };
  const to = (model) => ({ type: Sequelize.BIGINT, allowNull: false, references: { model, key: "id" }, onUpdate: "CASCADE", onDelete: "CASCADE" });
  await db.createTable("tenants", { id, slug: { type: Sequelize.TEXT } });
  await db.createTable("projects", { id, tenant_id: to("tenants"), name: Sequelize.TEXT, edits: { type: Sequelize.INTEGER, defaultValue: 0 } });
  await db.createTable("tasks", { id, tenant_id: to("tenants"), project_id: to("projects"), title: Sequelize.TEXT, done: { type: Sequelize.BOOLEAN, defaultValue: false } });
  await db.addIndex("tasks", ["project_id", "title"], { unique: true, name: "one_title" });
};
