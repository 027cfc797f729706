description: Jobs with half a day of slack, shifted between two generated grids
seeds: [1, 2, 3]
time: {train: 0.3}

signals:
  solar: {source: daily, mean: 250, swing: 0.5, peak: 0 h}
  windy: {source: daily, mean: 250, swing: 0.1, noise: 0.4}

pools:
  home:   {count: 4, cores: 32, memory: 128 GB, carbon: solar}
  abroad: {count: 4, cores: 32, memory: 128 GB, carbon: windy}

workloads:
  jobs: {source: edge-tasks, count: 700, rate: 100 / d, duration: 1 h, cores: 4, memory: 8 GB, deadline: 12 h}

policies:
  at-once:  {scheduler: user-request}
  in-place: {scheduler: carbon-aware, predictor: history}  # without a forecast, waiting promises nothing
  forecast: {scheduler: carbon-aware, predictor: history, forecaster: seasonal}
  oracle:   {scheduler: carbon-aware, predictor: oracle, forecaster: oracle}
baseline: at-once
