// y = 2 * x, but for the fault that the config picks.
enum { none, wrong, overrun, underrun, scribble, crash, poison, hang, syntax, chatter };

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void doubled(float* y, float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  y[i] = 2 * x[i] + (fault == wrong && i == n - 1 ? 1 : 0);
  if (i != 3) return;
  if (fault == overrun) y[n] = 0;
  if (fault == underrun) y[-2000] = 0;
  if (fault == scribble) x[3] = 7;
  if (fault == crash) __trap();
  if (fault == poison) *reinterpret_cast<volatile int*>(16) = 0;
  // It ends after a minute, so that not even a failed test can keep the GPU.
  for (const unsigned long long start = nanoseconds(); fault == hang && nanoseconds() - start < 60'000'000'000;) {
    __nanosleep(1'000'000);
  }
  static_assert(fault != syntax, "this config does not compile");
}
