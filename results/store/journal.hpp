#pragma once

#include "results/store/sqlite.hpp"

namespace locogym::results {

// A new database on a local disk gets a write-ahead log, with which readers and writers never wait for each
// other. That needs memory which all its users share, so anywhere else a database gets a rollback journal.
// It keeps that one, since the host that serves a network file system sees the file as local.
void choose_journal(Database& database, bool is_new);

}  // namespace locogym::results
