#!/bin/sh
# Usage: total.sh PRICE COUNT
echo $(($1 + $2))
