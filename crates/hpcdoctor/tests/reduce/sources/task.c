/* GCC 12 crashes on a variable-size struct in an OpenMP task. */
#include <stdio.h>

void report(int n) {
  printf("%d\n", n);
}

void
#pragma a line inside a declaration, which C-Vise drops in an early pass
spawn(int n) {
  struct cell { int values[n]; } cell;
  report(n);
#pragma omp task firstprivate(cell)
  cell.values[0] = 1;
}
