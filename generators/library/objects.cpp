#include "library/objects.h"

#include <cmath>

#include "files/digest.h"
#include "files/files.h"
#include "host/system.h"
#include "library/object_cache.h"

namespace tilewright::gen {

void make_objects(const std::vector<NewObject>& objects, const StockTree& stock, const Tools& tools,
                  const Progress& progress, const host::Process::Body& prepare) {
  // This program decides what a kernel is, and the runtime what a table is.
  const ObjectCache cache(digest(read_file(host::this_program(), SIZE_MAX)) +
                          digest(read_file(stock.prefix / stock.archives.front(), SIZE_MAX)));
  std::vector<const NewObject*> missing;
  std::vector<host::Process::Body> compilations;
  for (const NewObject& object : objects) {
    if (const std::optional<std::string> bytes = cache.find(object.cache_key)) {
      write_file(object.path, *bytes);
    } else {
      missing.push_back(&object);
      compilations.push_back(object.compile);
    }
  }
  if (missing.empty()) return;
  std::size_t done = 0;
  progress(done, missing.size());
  try {
    if (prepare) host::run_all({prepare}, INFINITY);
  } catch (const std::runtime_error& error) {
    throw tools.failure(error.what());
  }
  try {
    // Each is kept at once, so a run that is stopped loses little.
    host::run_all(compilations, INFINITY, [&] {
      cache.keep(missing[done]->cache_key, read_file(missing[done]->path, SIZE_MAX));
      progress(++done, missing.size());
    });
  } catch (const std::runtime_error& error) {
    if (missing.at(done)->fail) missing[done]->fail(error.what());
    throw tools.failure(error.what());
  }
}

}  // namespace tilewright::gen
