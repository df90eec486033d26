exports.up = (db, Sequelize) =>
  db.sequelize.transaction(async (transaction) => {
    await db.addColumn("tasks", "priority", Sequelize.INTEGER, { transaction });
    await db.addIndex("tasks", ["priority"], { name: "tasks_by_priority", transaction });
    await db.bulkUpdate("tasks", { priority: 3 }, { title: { [Sequelize.Op.like]: "seed%" } }, { transaction });
  });
