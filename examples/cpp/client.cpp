// Streams an answer, cancels another, and reads a typed error.
// Usage: make && ../../build/cpp-example/client [ADDRESS]

#include <grpcpp/grpcpp.h>

#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>

#include "edge0.grpc.pb.h"

namespace {

using namespace edge0::v1;
using OnText = std::function<void(const std::string& text, const std::string& cancel_token)>;

// Runs one turn. Its Result holds a value or a refusal; only the transport's failures throw.
Result generate(Edge0::Stub& stub, const std::string& prompt, const GenerationOverrides& overrides,
                const OnText& on_text) {
  GenerateRequest request;
  TextMessage* message = request.mutable_input()->add_messages();
  message->set_role(ROLE_USER);
  message->set_content(prompt);
  *request.mutable_overrides() = overrides;
  request.set_wait(true);

  grpc::ClientContext context;
  const auto stream = stub.Generate(&context, request);
  std::string cancel_token;
  GenerateResponse response;
  while (stream->Read(&response) && !response.has_result()) {
    if (response.has_started()) cancel_token = response.started().cancel_token();
    if (response.event().kind() == OUTPUT_KIND_ANSWER)
      on_text(response.event().text(), cancel_token);
  }
  const grpc::Status status = stream->Finish();
  if (!response.has_result()) throw std::runtime_error(status.error_message());
  return response.result();
}

void cancel(Edge0::Stub& stub, const std::string& cancel_token) {
  CancelRequest request;
  request.set_cancel_token(cancel_token);
  grpc::ClientContext context;
  CancelResponse response;
  const grpc::Status status = stub.Cancel(&context, request, &response);
  if (!status.ok()) throw std::runtime_error(status.error_message());
}

void run(Edge0::Stub& stub) {
  const OnText print = [](auto& text, auto&) { std::cout << text << std::flush; };
  const OnText stop = [&](auto&, auto& cancel_token) { cancel(stub, cancel_token); };

  GenerationOverrides brief;
  brief.set_max_tokens(64);
  const Result answer = generate(stub, "Why is the sky blue?", brief, print);
  std::cout << "\nstreamed: " << StopReason_Name(answer.value().stop_reason()) << '\n';

  GenerationOverrides endless;
  endless.set_ignore_end_of_generation(true);
  const Result stopped = generate(stub, "Count.", endless, stop);
  std::cout << "cancelled: " << StopReason_Name(stopped.value().stop_reason()) << '\n';

  GenerationOverrides invalid;
  invalid.set_temperature(-1);
  const Error error = generate(stub, "Hello.", invalid, print).error();
  std::cout << "refused: " << ErrorCategory_Name(error.category()) << " in " << error.field()
            << ": " << error.message() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const std::string address = argc > 1 ? argv[1] : "localhost:50051";
  try {
    run(*Edge0::NewStub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials())));
  } catch (const std::runtime_error& failure) {
    std::cerr << address << ": " << failure.what() << '\n';
    return 1;
  }
}
