# On Debian: apt install g++ make pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc

BUILD ?= ../../build/cpp-example
PROTO := ../../proto/edge0.proto

$(BUILD)/client: client.cpp $(PROTO)
	mkdir -p $(BUILD)
	protoc --proto_path=$(dir $(PROTO)) --cpp_out=$(BUILD) --grpc_out=$(BUILD) \
	    --plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) $(PROTO)
	$(CXX) -std=c++17 $(CXXFLAGS) -I$(BUILD) client.cpp $(BUILD)/*.pb.cc \
	    $$(pkg-config --cflags --libs grpc++ protobuf) -o $@
