// Alone in its file, since it changes with every commit.
namespace edge0::bindings {

const char* source_commit() { return EDGE0_COMMIT; }

}  // namespace edge0::bindings
