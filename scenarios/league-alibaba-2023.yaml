description: Every policy on a reduced cluster of Alibaba's 2023 trace, whose use is modelled
seeds: [1, 2, 3, 4, 5]
time: {train: 0.3, warmup: 6 h, measure: 24 h, drain: 12 h, batch: 6 h}

pools:
  cloud: {source: alibaba-2023, count: 40}  # the whole cluster would be 99% idle

workloads:
  pods: {source: alibaba-2023, load: 0.9}

policies:
  user-request:     {scheduler: user-request}
  fifo:             {scheduler: fifo}
  smallest-first:   {scheduler: smallest-first}
  drf:              {scheduler: drf}
  best-fit:         {scheduler: best-fit}
  spread:           {scheduler: spread}
  random:           {scheduler: random}
  fgd:              {scheduler: fgd}
  cloud-only:       {scheduler: cloud-only}
  edge-first:       {scheduler: edge-first}
  fixed-overcommit: {scheduler: fixed-overcommit}
  easy-backfill:    {scheduler: easy-backfill, predictor: &boosting {name: gradient-boosting, refit_share: null}}
  shortest-first:   {scheduler: shortest-first, predictor: *boosting}
  predicted-size:   {scheduler: predicted-size, predictor: *boosting}
  c3-match:         {scheduler: {name: c3-match, quantile: 0.8}, predictor: *boosting}
  greedy:           {scheduler: {name: greedy, order: shortest-first, size: fixed-overcommit, place: best-fit}, predictor: *boosting}
  forecast-driven:  {scheduler: {name: forecast-driven, risk: 0.01}, predictor: *boosting}
  oracle:           {scheduler: {name: forecast-driven, risk: 0.01}, predictor: oracle}
baseline: user-request
