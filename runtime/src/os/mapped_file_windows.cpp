#include "os/mapped_file.h"
#include "os/system.h"

#if TILEWRIGHT_WINDOWS_LAYER

#include <cstdlib>
#include <memory>

#include "os/windows.h"

namespace tilewright::detail::os {
namespace {

struct Close {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Close>;

/// Windows' own messages come in the user's language and code page, so errors get those of other systems.
int last_error_as_errno() {
  switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_NETPATH: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_SHARING_VIOLATION: return EBUSY;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    default: return EIO;
  }
}

}  // namespace

Status MappedFile::open(const char* path) {
  const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
  if (length == 0) return Status::error(StatusCode::bad_file, "its path is not valid UTF-8");
  auto* const wide = static_cast<wchar_t*>(std::malloc(length * sizeof(wchar_t)));
  if (wide == nullptr) return cannot_read(ENOMEM);
  MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
  // The flag lets a folder open, so that it gets its own message.
  const HANDLE opened =
      CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                  OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  const int error = last_error_as_errno();
  std::free(wide);
  if (opened == INVALID_HANDLE_VALUE) return cannot_read(error);
  const Handle file(opened);

  if (GetFileType(opened) != FILE_TYPE_DISK) return not_regular();
  BY_HANDLE_FILE_INFORMATION about;
  if (!GetFileInformationByHandle(opened, &about)) return cannot_read(last_error_as_errno());
  if ((about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return not_regular();
  size_ = std::size_t{about.nFileSizeHigh} << 32 | about.nFileSizeLow;
  if (size_ == 0) return {};
  const Handle mapping(CreateFileMappingW(opened, nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (mapping) data_ = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size_);
  return data_ != nullptr ? Status() : cannot_read(last_error_as_errno());
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) UnmapViewOfFile(data_);
}

}  // namespace tilewright::detail::os

#endif
