# Everyday ORM work from eight threads. See the README of the folder above.
require_relative "setup"

class Tenant < ActiveRecord::Base; end

class Project < ActiveRecord::Base
  belongs_to :tenant
  has_many :tasks, dependent: :destroy
end

class Task < ActiveRecord::Base
  # As on one database, a prepared SELECT * fails within a transaction once a column has been added.
  self.ignored_columns = %w[priority milestone_id]
  belongs_to :project
end

def work(tenant, number)
  seen = []
  projects = Project.where(tenant_id: tenant)
  row = ->(project, title) { { tenant_id: tenant, project_id: project.id, title: title, done: title == "a" } }
  project = Project.transaction do
    projects.create!(name: "p#{number}").tap { |made| Task.insert_all(%w[a b c].map { |title| row.(made, title) }) }
  end
  Task.upsert_all(%w[a d].map { |title| row.(project, title) }, unique_by: :one_title)
  task = project.tasks.find_or_create_by!(tenant_id: tenant, title: "be"[number % 2])
  task.update!(done: true)
  seen << Task.find(task.id).project.name
  begin
    Task.create!(row.(project, "b"))
  rescue ActiveRecord::RecordNotUnique => error
    seen << error.cause.result.error_field(PG::PG_DIAG_CONSTRAINT_NAME)
  end
  shared = Project.joins(:tenant).find_by!(tenants: { slug: "shared" })
  shared.with_lock { shared.update!(edits: shared.edits + 1) }
  project.increment!(:edits, number)
  seen << projects.joins(:tasks).where(tasks: { done: false }).group(:id, :tenant_id).order(id: :desc).limit(3).pluck(:name, Arel.sql("count(*)"))
  seen << projects.where(name: "p#{number - 4}").destroy_all.size << projects.includes(:tasks).sum { |p| p.tasks.size }
end

$stdout.sync = true
stopped = false
rounds = ARGV.map(&:to_i)
threads = Array.new(8) do |thread|
  Thread.new do
    (0..).each do |number|
      break if rounds.empty? ? stopped : number == rounds[thread]

      $stdout.write("#{thread} #{number} #{work(thread + 1, number).inspect}\n")
    end
  end
end
$stdin.read
stopped = true
threads.each(&:join)
