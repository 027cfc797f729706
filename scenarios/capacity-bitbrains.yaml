description: For `continuum capacity`, 200 real virtual machines on each day of a week
windows: [0 d, 1 d, 2 d, 3 d, 4 d, 5 d, 6 d]
time: {train: 0.7, warmup: 2 h, measure: 1 d, drain: 0}

pools:
  hosts: {count: 16, cores: 64, memory: 512 GB}

workloads:
  vms: {source: bitbrains, count: 200}

policies:
  requests: {scheduler: user-request}
  spread-2: {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 2}, place: spread}}
  spread-4: {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 4}, place: spread}}
  spread-8: {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 8}, place: spread}}
  forecast:
    scheduler: {name: forecast-driven, resize: true, migrate: true, risk: 0.01, memory_risk: 0.02}
    forecaster: recent-peak
baseline: requests
