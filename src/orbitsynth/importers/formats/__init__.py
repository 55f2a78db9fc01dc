"""One reader for each model format. benchmarks/readers.py compares the libraries behind them."""
