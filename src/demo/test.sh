#!/bin/sh
total=$(sh total.sh 3 4)
[ "$total" = 12 ] && exit
echo "4 items at 3 each should cost 12, not $total"
exit 1
