"""Job predictors and device forecasters. Each is one file or one package.

`shared` holds what several use, and `hsmm` is the HDP-HSMM that `rump` is built on.
"""
