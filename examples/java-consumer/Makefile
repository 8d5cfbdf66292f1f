# Builds build/consumer.jar with Debian's packages, which docs/languages.md lists.
BUILD ?= build
PROTO := ../../proto
JARS := $(patsubst %,/usr/share/java/%.jar, \
	grpc-api grpc-context grpc-core grpc-netty grpc-protobuf grpc-protobuf-lite grpc-stub \
	protobuf protobuf-util gson guava perfmark-api geronimo-annotation-1.3-spec \
	netty-buffer netty-codec netty-codec-http netty-codec-http2 netty-common netty-handler netty-resolver netty-transport)

$(BUILD)/consumer.jar: Consumer.java $(PROTO)/outfeed/v1/event_service.proto
	mkdir -p $(BUILD)/generated
	protoc -I $(PROTO) --plugin=protoc-gen-grpc=/usr/bin/grpc_java_plugin \
		--java_out=$(BUILD)/generated --grpc_out=$(BUILD)/generated outfeed/v1/event_service.proto
	javac -d $(BUILD)/classes -sourcepath $(BUILD)/generated -cp "$$(printf '%s:' $(JARS))" Consumer.java
	{ echo 'Class-Path: '; printf '  %s\n' $(JARS); } > $(BUILD)/manifest
	jar --create --file $@ --manifest $(BUILD)/manifest --main-class Consumer -C $(BUILD)/classes .
