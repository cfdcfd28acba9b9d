package schema

import (
	"encoding/json/jsontext"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// resource is a subschema with its own URI: the root, or one with an $id.
type resource struct {
	uri     *url.URL
	root    *node
	anchors map[string]*node
}

// reference is a $ref, $dynamicRef or $recursiveRef of a subschema.
type reference struct {
	from         *node
	keyword, uri string
}

// recursiveAnchor is the dynamic anchor under which "$recursiveAnchor: true" is indexed. No $dynamicAnchor can have this name.
const recursiveAnchor = "#"

// isMetaschemaURL reports whether uri may name a metaschema, which the validator has built in.
func isMetaschemaURL(uri string) bool {
	return strings.HasPrefix(uri, "http://json-schema.org/") || strings.HasPrefix(uri, "https://json-schema.org/")
}

// indexIdentifiers records the resource that n belongs to, which is parent unless n has an $id, and its anchors.
func (a *Analysis) indexIdentifiers(n *node, parent *resource) {
	current := parent
	id := n.getMember("$id").getText()
	if a.draft < draft2019 && n.getMember("$ref") != nil {
		id = "" // these drafts ignore the siblings of $ref
	}
	base, legacyAnchor, _ := strings.Cut(id, "#")
	if uri, err := parent.uri.Parse(base); base != "" && err == nil {
		current = &resource{uri: uri, root: n, anchors: map[string]*node{}}
	}
	a.resources[current.uri.String()] = current
	a.enclosingResources[n] = current
	dynamicAnchor := n.getMember("$dynamicAnchor").getText()
	for _, name := range []string{legacyAnchor, n.getMember("$anchor").getText(), dynamicAnchor} {
		if name != "" {
			current.anchors[name] = n
		}
	}
	if n.getMember("$recursiveAnchor").isTrue() {
		dynamicAnchor = recursiveAnchor
	}
	if dynamicAnchor != "" {
		a.dynamicAnchors[dynamicAnchor] = append(a.dynamicAnchors[dynamicAnchor], n)
	}
}

// resolveReferences finds and visits the target of every reference. It reads no file and no URL.
func (a *Analysis) resolveReferences() error {
	for i := 0; i < len(a.references); i++ { // a target outside the known keywords may add more
		if err := a.resolveReference(a.references[i]); err != nil {
			return err
		}
	}
	return nil
}

func (a *Analysis) resolveReference(ref reference) error {
	base, escapedFragment, _ := strings.Cut(ref.uri, "#")
	fragment, _ := url.PathUnescape(escapedFragment) // the validator's compiler rejects an invalid escape
	container := a.enclosingResources[ref.from]
	if base != "" {
		uri, err := container.uri.Parse(base)
		if container = nil; err == nil {
			container = a.resources[uri.String()]
		}
	}
	if container == nil && isMetaschemaURL(base) {
		a.metaschemaURLs = append(a.metaschemaURLs, base)
		return nil
	}
	target, path, enclosing := a.findTarget(container, fragment)
	if target == nil {
		return &Error{appendPointer(a.paths[ref.from], ref.keyword),
			fmt.Sprintf(`%q does not resolve within this schema; files and URLs are never read, so write "#/$defs/NAME"`, truncateText(ref.uri))}
	}
	var dynamicTargets []*node
	switch {
	case ref.keyword == "$dynamicRef" && target.getMember("$dynamicAnchor").equalsString(fragment):
		dynamicTargets = a.dynamicAnchors[fragment]
	case ref.keyword == "$recursiveRef" && target.getMember("$recursiveAnchor").isTrue():
		dynamicTargets = a.dynamicAnchors[recursiveAnchor]
	}
	if len(dynamicTargets) == 0 {
		dynamicTargets = []*node{target}
	}
	// With several targets, the model is shown any value, and Validate enforces the one in the dynamic scope.
	if len(dynamicTargets) == 1 {
		a.refTargets[ref.from] = target
	}
	a.inPlace[ref.from] = append(a.inPlace[ref.from], dynamicTargets...)
	return a.visitSubschema(target, path, enclosing)
}

// findTarget returns the subschema of container that fragment names, its path and the resource around it, or a nil target.
func (a *Analysis) findTarget(container *resource, fragment string) (target *node, path string, enclosing *resource) {
	if container == nil {
		return nil, "", nil
	}
	if fragment != "" && fragment[0] != '/' {
		target = container.anchors[fragment]
		return target, a.paths[target], container
	}
	target, enclosing = container.root, container
	for token := range jsontext.Pointer(fragment).Tokens() {
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(target.listItems()) {
			target = target.items[i]
		} else {
			target = target.getMember(token)
		}
		if known := a.enclosingResources[target]; known != nil {
			enclosing = known
		}
	}
	if target == nil || !slices.Contains([]byte("{tf"), byte(target.kind)) {
		return nil, "", nil
	}
	return target, a.paths[container.root] + fragment, enclosing
}
