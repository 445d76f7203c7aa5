/* Preloaded into a tool, this stops it just before `main`, and forks it once for each command.
 * It is the only code of whobroke's that is not safe Rust. `paused.rs` is the other end.
 *
 * Standard input is a socket to the runner. On it the shim first says what it saw while the tool loaded,
 * as strings that each end in NUL: the variables that were read, an empty string, and then either the
 * reason why a fork could differ from a fresh process or another empty string.
 *
 * A command is one byte with four descriptors: a channel, and standard input, output and error. The child
 * reads a `struct command` and its strings from the channel, and answers STARTED or FAILED. The parent
 * adds ENDED. The parent never allocates, so each child finds the heap as `main` would have.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STARTED, FAILED, ENDED };
enum { MOST_RUNNING = 512 };

/* A number that is -1 is left as it is. The strings are the directory, the arguments and the environment. */
struct command {
  int64_t bytes, arguments, variables, umask, open_files, file_size, core_size;
};

typedef int (*main_function)(int, char **, char **);
static main_function tool_main;
static int is_loading = 1;
static char names[16384];
static size_t names_length;
static const char *refusal = "";
static struct { pid_t pid; int channel; } running[MOST_RUNNING];
static int running_count;

char *getenv(const char *name) {
  size_t length = strlen(name);
  if (is_loading && length > 0) {
    if (names_length + length + 1 > sizeof names) {
      refusal = "it reads too many variables before main";
    } else {
      memcpy(names + names_length, name, length + 1);
      names_length += length + 1;
    }
  }
  for (char **entry = environ; entry && *entry; entry++)
    if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}

/* A program with privileges ignores LD_PRELOAD, so there is nothing to hide here. */
char *secure_getenv(const char *name) { return getenv(name); }

char *getcwd(char *buffer, size_t size) {
  if (is_loading) refusal = "it looks at its directory before main";
  return ((char *(*)(char *, size_t))dlsym(RTLD_NEXT, "getcwd"))(buffer, size);
}

static int count_entries(const char *path) {
  char buffer[4096];
  int count = 0, directory = open(path, O_RDONLY | O_DIRECTORY);
  for (long size; (size = syscall(SYS_getdents64, directory, buffer, sizeof buffer)) > 0;)
    for (long at = 0; at < size; at += ((struct dirent64 *)(buffer + at))->d_reclen)
      count += ((struct dirent64 *)(buffer + at))->d_name[0] != '.';
  close(directory);
  return count;
}

/* The state of the process when the tool began to load. The runner passes on descriptors that it inherited. */
static int descriptors_at_start;
static char **environment_at_start;

/* Returns why a fork of this process could differ from a fresh one, or an empty string. */
static const char *inspect(void) {
  if (count_entries("/proc/self/task") != 1) return "it starts threads before main";
  if (count_entries("/proc/self/fd") != descriptors_at_start) return "it opens files before main";
  if (__fbufsize(stdout) || __fbufsize(stdin)) return "it uses its standard streams before main";
  if (environ != environment_at_start) return "it changes its environment before main";
  if (waitpid(-1, NULL, WNOHANG) != -1) return "it starts processes before main";
  return refusal;
}

static int read_all(int from, void *buffer, size_t size) {
  for (ssize_t done; size > 0; size -= done, buffer = (char *)buffer + done)
    if ((done = read(from, buffer, size)) <= 0) return 0;
  return 1;
}

static void tell(int channel, int32_t kind, int32_t value) {
  int32_t record[2] = {kind, value};
  send(channel, record, sizeof record, MSG_NOSIGNAL);
}

static int limit(int resource, int64_t value) {
  return value == -1 || setrlimit(resource, &(struct rlimit){value, value}) == 0;
}

/* Makes the child what a fresh process would be, and returns its arguments. The environment follows them. */
static char **become(const int descriptors[4], int *count) {
  struct command command;
  int channel = descriptors[0];
  if (!read_all(channel, &command, sizeof command)) _exit(127);
  size_t table = (command.arguments + command.variables + 2) * sizeof(char *);
  char **words = mmap(NULL, table + command.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *text = (char *)words + table;
  int is_ready = words != MAP_FAILED && read_all(channel, text, command.bytes) && chdir(text) == 0 && setpgid(0, 0) == 0;
  for (int standard = 0; standard < 3; standard++) {
    is_ready = is_ready && dup2(descriptors[standard + 1], standard) == standard;
    close(descriptors[standard + 1]);
  }
  is_ready = is_ready && limit(RLIMIT_NOFILE, command.open_files) && limit(RLIMIT_FSIZE, command.file_size) &&
             limit(RLIMIT_CORE, command.core_size);
  tell(channel, is_ready ? STARTED : FAILED, getpid());
  if (!is_ready) _exit(127);
  close(channel);
  if (command.umask != -1) umask(command.umask);
  for (int64_t place = 0; place < command.arguments + 1 + command.variables; place++)
    if (place != command.arguments) words[place] = text += strlen(text) + 1;
  environ = words + command.arguments + 1;
  program_invocation_name = words[0];
  program_invocation_short_name = strrchr(words[0], '/') ? strrchr(words[0], '/') + 1 : words[0];
  *count = command.arguments;
  return words;
}

/* Sends ENDED for each child that has exited. */
static void reap(int signals) {
  struct signalfd_siginfo ignored;
  if (read(signals, &ignored, sizeof ignored) < 0) return;
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
    for (int place = 0; place < running_count; place++)
      if (running[place].pid == pid) {
        tell(running[place].channel, ENDED, status);
        close(running[place].channel);
        running[place] = running[--running_count];
        break;
      }
}

/* Returns whether it got a whole command. Ends the process once the runner has gone. */
static int receive(int descriptors[4]) {
  union { struct cmsghdr header; char space[CMSG_SPACE(4 * sizeof(int))]; } control;
  char byte;
  struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1,
                           .msg_control = &control, .msg_controllen = sizeof control};
  if (recvmsg(0, &message, 0) <= 0) _exit(0);
  int count = message.msg_controllen ? (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
  memcpy(descriptors, CMSG_DATA(&control.header), count * sizeof(int));
  if (count == 4 && running_count < MOST_RUNNING) return 1;
  while (count > 0) close(descriptors[--count]);
  return 0;
}

/* Runs in place of `main`. The parent stays in the loop, and each child leaves it to run the real `main`. */
static int serve(int count, char **words, char **environment) {
  (void)environment;
  is_loading = 0;
  const char *reason = inspect();
  send(0, names, names_length, MSG_NOSIGNAL);
  send(0, "", 1, MSG_NOSIGNAL);
  send(0, reason, strlen(reason) + 1, MSG_NOSIGNAL);
  if (*reason) _exit(0);

  sigset_t children, before;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  sigprocmask(SIG_BLOCK, &children, &before);
  int signals = signalfd(-1, &children, 0), descriptors[4];
  if (signals < 0) _exit(1);
  for (;;) {
    struct pollfd events[2] = {{0, POLLIN, 0}, {signals, POLLIN, 0}};
    if (poll(events, 2, -1) <= 0) continue;
    if (events[1].revents) reap(signals);
    if (!events[0].revents || !receive(descriptors)) continue;
    pid_t pid = fork();
    if (pid == 0) break;
    for (int place = pid > 0; place < 4; place++) close(descriptors[place]);
    if (pid > 0) {
      running[running_count].pid = pid;
      running[running_count++].channel = descriptors[0];
    }
  }
  close(signals);
  for (int place = 0; place < running_count; place++) close(running[place].channel);
  words = become(descriptors, &count);
  sigprocmask(SIG_SETMASK, &before, NULL);
  errno = 0;
  return tool_main(count, words, environ);
}

/* The tool's entry point calls this. The real one runs the tool's constructors, and then what it takes for `main`. */
int __libc_start_main(main_function main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack) {
  int (*start)(main_function, int, char **, void *, void *, void *, void *) = dlsym(RTLD_NEXT, "__libc_start_main");
  /* A process that a constructor starts inherits LD_PRELOAD, and is left alone. */
  int is_asked = count == 3 && strcmp(words[1], "--paused-by-whobroke") == 0;
  is_loading = is_asked;
  if (is_asked) descriptors_at_start = atoi(words[2]);
  environment_at_start = words + count + 1;
  tool_main = main;
  return start(is_asked ? serve : main, count, words, init, fini, loader_fini, stack);
}
