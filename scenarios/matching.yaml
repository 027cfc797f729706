description: Tasks whose input lies at one of six sites, so that it matters which task gets which device
seeds: [1, 2, 3, 4, 5]
time: {train: 0.3, warmup: 30 min, measure: 2 h, drain: 2 h, batch: 30 min}

pools:
  fast: {tier: fog, count: 6, sites: 6, cores: 4, memory: 8 GB}
  slow: {tier: edge, count: 12, site: [fast-0, fast-1, fast-2, fast-3, fast-4, fast-5], cores: 4, memory: 8 GB, speed: 0.5}
  hub:  {cores: 1, memory: 1 GB}

# Fetching an input from another site takes 9 s on idle links, and the task holds its room meanwhile.
links:
  - {between: [fast, hub], latency: 10 ms, bandwidth: 1 Gbit/s}

workloads:
  tasks: {source: edge-tasks, origin: fast, pools: [fast, slow], input: 1 GB, duration: 60 s, load: 0.85}

policies:
  user-request:    {scheduler: user-request}
  edge-first:      {scheduler: edge-first}
  predicted-size:  {scheduler: {name: predicted-size, quantile: 0.8}, predictor: history}
  # The published method, without a game between tasks and with one.
  one-by-one:      {scheduler: {name: c3-match, quantile: 0.8, busy_links: false, window: 1}, predictor: history}
  published:       {scheduler: {name: c3-match, quantile: 0.8, busy_links: false}, predictor: history}
  c3-match:        {scheduler: {name: c3-match, quantile: 0.8}, predictor: history}
  forecast-driven: {scheduler: forecast-driven, predictor: history}
baseline: user-request
