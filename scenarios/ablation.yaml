extends: demo
description: The demo with each scheduler, predictor and forecaster changed alone

policies:
  requests:               {scheduler: user-request}
  requests+rump:          {scheduler: user-request, forecaster: rump}
  requests+utilml:        {scheduler: user-request, predictor: utilml}
  requests+utilml+rump:   {scheduler: user-request, predictor: utilml, forecaster: rump}
  requests+boosting:      {scheduler: user-request, predictor: &boosting {name: gradient-boosting, refit_share: null}}
  requests+boosting+rump: {scheduler: user-request, predictor: *boosting, forecaster: rump}
  requests+oracle:        {scheduler: user-request, predictor: oracle}
  requests+oracle+rump:   {scheduler: user-request, predictor: oracle, forecaster: rump}

  matching:               {scheduler: &matching {name: c3-match, quantile: 0.8}}
  matching+rump:          {scheduler: *matching, forecaster: rump}
  matching+utilml:        {scheduler: *matching, predictor: utilml}
  matching+utilml+rump:   {scheduler: *matching, predictor: utilml, forecaster: rump}
  matching+boosting:      {scheduler: *matching, predictor: *boosting}
  matching+boosting+rump: {scheduler: *matching, predictor: *boosting, forecaster: rump}
  matching+oracle:        {scheduler: *matching, predictor: oracle}
  matching+oracle+rump:   {scheduler: *matching, predictor: oracle, forecaster: rump}

  forecast:               {scheduler: &forecast {name: forecast-driven, weights: {cost: 1}}}
  forecast+rump:          {scheduler: *forecast, forecaster: rump}
  forecast+utilml:        {scheduler: *forecast, predictor: utilml}
  forecast+utilml+rump:   {scheduler: *forecast, predictor: utilml, forecaster: rump}
  forecast+boosting:      {scheduler: *forecast, predictor: *boosting}
  forecast+boosting+rump: {scheduler: *forecast, predictor: *boosting, forecaster: rump}
  forecast+oracle:        {scheduler: *forecast, predictor: oracle}
  forecast+oracle+rump:   {scheduler: *forecast, predictor: oracle, forecaster: rump}

  forecast+resize:        {scheduler: {<<: *forecast, resize: true}, predictor: *boosting, forecaster: rump, job_forecaster: last-value}
  forecast+migrate:       {scheduler: {<<: *forecast, migrate: true}, predictor: *boosting, forecaster: rump}
  forecast+both:          {scheduler: {<<: *forecast, resize: true, migrate: true}, predictor: *boosting, forecaster: rump, job_forecaster: last-value}
baseline: requests
