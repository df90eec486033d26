const { PGHOST, PGPORT, PGUSER, PGPASSWORD, PGDATABASE } = process.env;

module.exports = {
  dialect: "postgres", host: PGHOST, port: PGPORT, username: PGUSER, password: PGPASSWORD, database: PGDATABASE,
  logging: false, pool: { max: 9 }, define: { timestamps: false, underscored: true },
};
