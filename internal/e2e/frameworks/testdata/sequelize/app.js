// Everyday ORM work from eight tasks, each on a connection of its own. See the README of the folder above.
const { Sequelize, DataTypes, UniqueConstraintError, fn, col } = require("sequelize");

const db = new Sequelize(require("./config"));
const Tenant = db.define("tenant", { slug: DataTypes.TEXT });
const Project = db.define("project", { name: DataTypes.TEXT, edits: { type: DataTypes.INTEGER, defaultValue: 0 } });
const Task = db.define("task", { tenantId: DataTypes.BIGINT, title: DataTypes.TEXT, done: { type: DataTypes.BOOLEAN, defaultValue: false } });
Project.belongsTo(Tenant);
Project.hasMany(Task);
Task.belongsTo(Project);

async function work(tenantId, number) {
  const seen = [];
  const project = await db.transaction(async (transaction) => {
    const made = await Project.create({ tenantId, name: `p${number}` }, { transaction });
    await Task.bulkCreate([..."abc"].map((title) => ({ tenantId, projectId: made.id, title })), { transaction });
    return made;
  });
  const row = (title) => ({ tenantId, projectId: project.id, title });
  // The twin's index has not been widened.
  const conflictFields = ["project_id", "title", ...(process.env.PGDATABASE === "twin" ? [] : ["tenant_id"])];
  await Task.upsert({ ...row("ad"[number % 2]), done: true }, { conflictFields });
  const [task, created] = await Task.findOrCreate({ where: row("be"[number % 2]) });
  await task.update({ done: true });
  seen.push(created, (await Task.findByPk(task.id, { include: Project })).project.name);
  await Task.create(row("b")).catch((error) => {
    if (!(error instanceof UniqueConstraintError)) throw error;
    seen.push(error.parent.constraint);
  });
  await db.transaction(async (transaction) => {
    const tenant = await Tenant.findOne({ where: { slug: "shared" }, transaction });
    const shared = await Project.findOne({ where: { tenantId: tenant.id }, lock: true, transaction });
    await shared.update({ edits: shared.edits + 1 }, { transaction });
  });
  await project.increment("edits", { by: number });
  seen.push(await Project.findAll({
    attributes: ["name", [fn("count", col("tasks.id")), "open"]], where: { tenantId }, include: { model: Task, attributes: [], where: { done: false } },
    group: ["project.id", "project.tenant_id"], order: [["id", "DESC"]], raw: true,
  }));
  seen.push(await Project.destroy({ where: { tenantId, name: `p${number - 4}` } }), await Task.count({ where: { tenantId } }));
  return seen;
}

let stopped = false;
const rounds = process.argv.slice(2).map(Number);
process.stdin.on("end", () => (stopped = true)).resume();
Promise.all(
  Array.from({ length: 8 }, async (_, thread) => {
    for (let number = 0; rounds.length > 0 ? number < rounds[thread] : !stopped; number++) {
      console.log(thread, number, JSON.stringify(await work(thread + 1, number)).replace(/"id":"\d+",?/g, ""));
    }
  }),
).then(() => db.close());
