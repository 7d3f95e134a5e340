# A Resque worker for the soak test. Usage: ruby worker.rb REDIS_PORT HOSTNAME
require "resque"

port, hostname = ARGV
Resque.redis = "127.0.0.1:#{port}"

class SlowJob
  def self.perform(number)
    sleep 0.15
    Resque.redis.redis.hincrby("finished", number, 1)
  end
end

worker = Resque::Worker.new("default")
worker.hostname = hostname
worker.work(0.2)
