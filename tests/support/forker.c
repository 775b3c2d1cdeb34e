// Forks as a server written in C does, past Python's hooks. The child calls a function of two arguments, and ends.
#include <sys/wait.h>
#include <unistd.h>

int fork_and_call(void (*function)(void *, long)) {
    int status = -1;
    pid_t child = fork();
    if (!child) function(0, 0), _exit(0);
    waitpid(child, &status, 0);
    return status;
}
