require "active_record"
require "active_record/connection_adapters/postgresql_adapter"

# libpq takes the rest from the environment.
ActiveRecord::Base.configurations = { "development" => { "adapter" => "postgresql", "database" => ENV.fetch("PGDATABASE"), "pool" => 9 } }
ActiveRecord::Base.establish_connection(:development)

ActiveRecord::ConnectionAdapters::PostgreSQLAdapter.prepend(Module.new do
  def primary_keys(table)
    keys = super
    keys.size > 1 ? keys - ["tenant_id"] : keys
  end
end)
