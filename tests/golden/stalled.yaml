description: Devices that go for good, in a run without an end
pools:
  box: {count: 2, cores: 32, memory: 48, gpus: 4, churn: {at: 1200}}
workloads:
  jobs: {source: table, path: jobs.csv, deadline: 100}
policies:
  user-request: {scheduler: user-request}
  fifo: {scheduler: fifo}
sweep:
  enforcement: [borrow, strict]
