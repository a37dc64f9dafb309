package object

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ListField returns the field in which a list response has its objects. It is always the first.
func ListField(response proto.Message) protoreflect.FieldDescriptor {
	return response.ProtoReflect().Descriptor().Fields().Get(0)
}

// Listed returns the objects of a list response.
func Listed(response proto.Message) []Object {
	list := response.ProtoReflect().Get(ListField(response)).List()
	objects := make([]Object, list.Len())
	for i := range objects {
		objects[i] = list.Get(i).Message().Interface().(Object)
	}
	return objects
}

// Join adds the objects of a page to those of all, and returns that. If all is nil, it returns the page.
func Join(all, page proto.Message) proto.Message {
	if all == nil {
		return page
	}
	list := all.ProtoReflect().Mutable(ListField(all)).List()
	for _, o := range Listed(page) {
		list.Append(protoreflect.ValueOfMessage(o.ProtoReflect()))
	}
	return all
}
