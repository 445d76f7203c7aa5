set -e
mkdir -p build
echo "@@@BUILD_STEP compile@@@"
for source in src/fold.c tests/fold_test.c; do
  printf '\033[32mCompiling\033[0m %s\n' "$source"
  cc -Wall -Isrc "$@" -c -o "build/$(basename "$source" .c).o" "$source"
done
echo "@@@BUILD_STEP link@@@"
printf '\033[1;32mLinking\033[0m build/tests\n'
cc -o build/tests build/*.o
echo "@@@BUILD_STEP test@@@"
build/tests
