#!/usr/bin/env bash
# bench/reading.sh [LINES] gives the CPU time and the peak memory of `strop list --json`, and then of `strop list`, on a
# workload of each format, in which every line is another problem. It needs GNU time.
set -euo pipefail
cd "$(dirname "$0")/.."

lines=${1:-100000}
file=$(mktemp)
trap 'rm -f "$file"' EXIT

# measure NAME FIRST_LINE LINE [LAST_LINE]: each @ in LINE becomes its number.
measure() {
  { echo "$2" && seq "$lines" | sed "s|.*|${3//@/\&}|" && echo "${4:-}"; } >"$file"
  printf '%-16s %4d MB' "$1" $(($(stat -c %s "$file") / 1000000))
  for form in --json ''; do
    env time -f '%U %S %M' build/bin/strop list $form "$file" 2>&1 >/dev/null |
      awk 'END { if (NF != 3) exit 1; printf "  %5.2f s %5d MB", $1 + $2, $3 * 1024 / 1e6 }'
  done
  echo
}

measure 'CSV' 'name,op,dtype,layout,n,c,h,w,k,r,s,stride,pad,epilogue,count' \
  'layer@,conv,f16,nhwc,@,64,56,56,64,3,3,1,1,bias_relu,1'
measure 'MIOpenDriver' '' './bin/MIOpenDriver convfp16 --batchsize @ --spatial_dim 2 --pad_h 1 --pad_w 1 --pad_d 0 '\
'--conv_stride_h 1 --conv_stride_w 1 --conv_stride_d 0 --dilation_h 1 --dilation_w 1 --dilation_d 0 --group_count 1 '\
'--mode conv --pad_mode default --trans_output_pad_h 0 --trans_output_pad_w 0 --trans_output_pad_d 0 --out_layout NCHW '\
'--in_d 1 --in_h 56 --in_w 56 --fil_d 1 --fil_h 3 --fil_w 3 --in_channels 64 --out_channels 64 --forw 1'
measure 'rocblas-bench' '' './rocblas-bench -f gemm -r f32_r --transposeA T --transposeB N -m 1024 -n @ -k 560 '\
'--alpha 1.0 --lda 560 --ldb 560 --beta 0.0 --ldc 1024'
measure 'TunableOp' 'Validator,PT_VERSION,2.4.0' 'GemmAndBiasTunableOp_Half_TN,tn_768_@_768_ld_768_768_768,Default,0.04'
measure 'JSON, columns' '{"problems": [' '{"op": "gemm", "dtype": "f16", "layout": "nt", "m": @, "n": 768, "k": 768},' \
  '{"m": 1, "n": 1, "k": 1}]}'
measure 'JSON, exact' '{"problems": [' '{"op": "gemm", "operands": {"a": {"dtype": "f16", "shape": [@, 64], '\
'"strides": [64, 1]}, "b": {"dtype": "f16", "shape": [64, 96], "strides": [1, 64]}, "d": {"dtype": "f16", '\
'"shape": [@, 96], "strides": [96, 1]}}, "scalars": {"alpha": 1.0}},' '{"m": 1, "n": 1, "k": 1}]}'
