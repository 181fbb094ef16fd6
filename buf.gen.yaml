# `buf generate` writes Go, Java and C++ stubs under build/stubs, with local plugins only.
# Copy this file into your project and keep the languages that you need.
version: v2
managed:
  enabled: true
  override:
    - file_option: go_package
      path: edge0.proto
      value: example.com/edge0v1 # where your Go module keeps the stubs
  disable:
    - file_option: java_package
plugins:
  - { local: protoc-gen-go, out: build/stubs/go, opt: paths=source_relative }
  - { local: protoc-gen-go-grpc, out: build/stubs/go, opt: paths=source_relative }
  - { protoc_builtin: java, out: build/stubs/java }
  - { local: grpc_java_plugin, out: build/stubs/java }
  - { protoc_builtin: cpp, out: build/stubs/cpp }
  - { local: grpc_cpp_plugin, out: build/stubs/cpp }
