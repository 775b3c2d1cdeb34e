# mxnet-exporter run --config examples/exporter.yml examples/train.py
port: 10042
max_overhead: 2%
slowdown_factor: 10
baseline_hold: 12h
user_ranges: true
report: mxnet-report.html
