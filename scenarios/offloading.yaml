description: Seven devices on which to train an agent, where a task stays at its site or crosses a shared link to a faster one
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]  # for tests. Training never draws them
time: {train: 0.3, warmup: 2 min, measure: 20 min, drain: 20 min, batch: 1 h}

pools:
  fog:   {tier: fog, count: 3, sites: 3, cores: 2, memory: 8 GB}
  edge:  {tier: edge, count: 3, site: [fog-0, fog-1, fog-2], cores: 4, memory: 8 GB, speed: 0.5}
  cloud: {tier: cloud, cores: 8, memory: 32 GB, speed: 2}

# An input takes 6 s to leave its site on an idle link, and the task holds its room meanwhile.
links:
  - {between: [fog, cloud], latency: 18 ms, bandwidth: 200 Mbit/s}

workloads:
  tasks: {source: edge-tasks, origin: fog, input: 150 MB, duration: 30 s, slack: 2, load: 0.5}

policies:
  user-request:    {scheduler: user-request}
  random:          {scheduler: random}
  forecast-driven: {scheduler: forecast-driven, predictor: history}
baseline: user-request
