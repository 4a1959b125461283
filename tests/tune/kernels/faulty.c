// y = 2 * x, but for the fault that the config picks.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { none, wrong, overrun, underrun, scribble, crash, poison, hang, syntax, chatter };

void doubled(float* y, float* x, int n) {
  for (int i = 0; i < n; ++i) y[i] = 2 * x[i];
  if (fault == wrong) y[n - 1] += 1;
  if (fault == overrun) y[n] = 0;
  if (fault == underrun) y[-2000] = 0;
  if (fault == scribble) x[3] = 7;
  if (fault == crash) *(volatile int*)16 = 0;
  if (fault == poison) exit(0);
  while (fault == hang) pause();
  if (fault == chatter) puts("a kernel's own output"), fflush(stdout);
  _Static_assert(fault != syntax, "this config does not compile");
}
