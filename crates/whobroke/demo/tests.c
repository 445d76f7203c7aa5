#include <stdio.h>

#include "fold.h"

static int failures;

static void check(const char *name, int line, const char *call, long actual, long expected) {
  if (actual == expected) {
    printf("PASS: %s\n", name);
    return;
  }
  printf("FAIL: %s: %s is %ld, expected %ld\n  at tests/fold_test.c:%d\n", name, call, actual, expected, line);
  failures++;
}

#define CHECK(name, call, expected) check(name, __LINE__, #call, call, expected)

int main(void) {
  CHECK("add", fold_add(2, 3), 5);
  return failures != 0;
}
