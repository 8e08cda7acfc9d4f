// With POSIX alone, a thread waits on a condition variable.
#include "os/threads.h"

#if TILEWRIGHT_POSIX_LAYER

#include <pthread.h>

#include "os/bedrooms.h"

namespace tilewright::detail::os {
namespace {

struct Room {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
};

constinit Bedrooms<Room> bedrooms;

/// A forked child would inherit locks and sleepers of threads that it does not have.
[[gnu::constructor]] void empty_rooms_after_fork() {
  after_fork([] {
    for (Room& room : bedrooms.rooms) {
      pthread_mutex_init(&room.lock, nullptr);
      pthread_cond_init(&room.changed, nullptr);
    }
  });
}

}  // namespace

void sleep_while(std::atomic<int>& word, int old) {
  Room& room = bedrooms.of(word);
  // A thread of the app that is cancelled in the wait would keep the lock.
  int cancelling = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  pthread_mutex_lock(&room.lock);
  while (word == old) pthread_cond_wait(&room.changed, &room.lock);
  pthread_mutex_unlock(&room.lock);
  pthread_setcancelstate(cancelling, &cancelling);
}

// With the lock, this cannot come between a sleeper's look at the word and its wait.
void wake(std::atomic<int>& word) {
  Room& room = bedrooms.of(word);
  pthread_mutex_lock(&room.lock);
  pthread_mutex_unlock(&room.lock);
  pthread_cond_broadcast(&room.changed);
}

}  // namespace tilewright::detail::os

#endif
