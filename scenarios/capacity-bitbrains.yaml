description: For `continuum capacity`, 200 real virtual machines on three separate days
windows: [0 d, 3 d, 6 d]
time: {train: 0.7, warmup: 2 h, measure: 12 h, drain: 0}

pools:
  hosts: {count: 16, cores: 64, memory: 512 GB}

workloads:
  vms: {source: bitbrains, count: 200}

policies:
  requests:      {scheduler: user-request}
  overcommit-2:  {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 2}, place: spread}}
  overcommit-4:  {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 4}, place: spread}}
  overcommit-8:  {scheduler: {name: greedy, size: {name: fixed-overcommit, factor: 8}, place: spread}}
  forecast:
    scheduler: {name: forecast-driven, resize: true, migrate: true, risk: 0.01, memory_risk: 0.02}
    forecaster: recent-peak
baseline: requests
