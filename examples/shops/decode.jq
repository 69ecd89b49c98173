# The freezers' controller reports "unit;tenths of a degree Fahrenheit", and "unit;ERR" when its probe fails.
inputs
| (.frame | split(";")) as [$unit, $tenths]
| select($tenths != "ERR")
| {time, unit: $unit, celsius: ((($tenths | tonumber) / 10 - 32) / 1.8)}
