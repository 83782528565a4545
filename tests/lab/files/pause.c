/* The only program in the lab's pause image. */
#include <signal.h>
#include <unistd.h>

static void quit(int number) { _exit(0); }

int main(int argc, char **argv) {
    signal(SIGTERM, quit);
    /* With an argument it ends at once: `kubeadm upgrade` runs `/pause -v` and waits for that. */
    while (argc == 1) pause();
    return 0;
}
