description: Every policy on the LANL CM-5 log, whose use is measured, with memory as the scarce resource
seeds: [1, 2, 3, 4, 5]
time: {train: 0.3, warmup: 1 d, measure: 14 d, drain: 2 d, batch: 6 h}

pools:
  # The CM-5's 1,024 processors of 32 MB, in groups of 128. Four times the cores, so that memory runs out first.
  cm5: {count: 8, cores: 512, memory: 4 GB}

workloads:
  lanl: {source: swf, load: 0.9}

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
  overcommit-1.1:   {scheduler: {name: fixed-overcommit, factor: 1.1}}
  overcommit-1.2:   {scheduler: {name: fixed-overcommit, factor: 1.2}}
  overcommit-1.5:   {scheduler: {name: fixed-overcommit, factor: 1.5}}
  easy-backfill:    {scheduler: easy-backfill, predictor: &boosting {name: gradient-boosting, refit_share: null}}
  shortest-first:   {scheduler: shortest-first, predictor: *boosting}
  predicted-size:   {scheduler: predicted-size, predictor: *boosting}
  c3-match:         {scheduler: {name: c3-match, quantile: 0.8}, predictor: *boosting}
  greedy:           {scheduler: {name: greedy, order: shortest-first, size: fixed-overcommit, place: best-fit}, predictor: *boosting}
  forecast-driven:  {scheduler: {name: forecast-driven, risk: 0.01}, predictor: *boosting}
  oracle:           {scheduler: {name: forecast-driven, risk: 0.01}, predictor: oracle}
baseline: user-request
