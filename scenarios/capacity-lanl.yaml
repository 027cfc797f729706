description: For `continuum capacity`, the LANL CM-5 log with memory as the scarce resource
windows: [0 d, 60 d, 120 d, 180 d, 240 d]
time: {train: 0.3, warmup: 1 d, measure: 10 d, drain: 3 d, batch: 12 h}

pools:
  cm5: {count: 16, cores: 256, memory: 2 GB}

workloads:
  lanl: {source: swf}

policies:
  requests:       {scheduler: user-request}
  overcommit-1.2: {scheduler: {name: fixed-overcommit, factor: 1.2, resources: memory}}
  overcommit-1.5: {scheduler: {name: fixed-overcommit, factor: 1.5, resources: memory}}
  overcommit-2:   {scheduler: {name: fixed-overcommit, factor: 2, resources: memory}}
  overcommit-3:   {scheduler: {name: fixed-overcommit, factor: 3, resources: memory}}
  predicted:      {scheduler: {name: predicted-size, quantile: 0.95}, predictor: history}
  forecast:       {scheduler: {name: forecast-driven, risk: 0.01}, predictor: history}
baseline: requests
