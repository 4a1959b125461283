extern "C" int strop_worker_main();

int main() { return strop_worker_main(); }
