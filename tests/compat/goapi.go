package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

// unlisted matches the packages that promise nothing, and the generated ones, which buf guards.
var unlisted = regexp.MustCompile(`(^|/)internal(/|$)|^(examples|proto|tests)/`)

// goAPI lists what the module in dir exports, from the compiler's export data.
func goAPI(dir string) ([]string, error) {
	out, err := output(exec.Command("go", "list", "-C", dir, "-export", "-json=ImportPath,Name,Export,Module", "./..."))
	if err != nil {
		return nil, err
	}
	var lines []string
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
		var listed struct {
			ImportPath, Name, Export string
			Module                   struct{ Path string }
		}
		if err := packages.Decode(&listed); err != nil {
			return nil, err
		}
		path := strings.TrimPrefix(listed.ImportPath, listed.Module.Path+"/")
		if listed.Name == "main" || listed.Export == "" || unlisted.MatchString(path) {
			continue
		}
		open := func(string) (io.ReadCloser, error) { return os.Open(listed.Export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(listed.ImportPath)
		if err != nil {
			return nil, err
		}
		l := lister{pkg: pkg, path: path}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				l.object(pkg.Scope().Lookup(name))
			}
		}
		lines = append(lines, l.lines...)
	}
	return lines, nil
}

// lister collects the lines of one package.
type lister struct {
	pkg   *types.Package
	path  string
	lines []string
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, l.path+": "+fmt.Sprintf(format, args...))
}

func (l *lister) object(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", o.Name(), l.text(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", o.Name(), l.text(o.Type()))
	case *types.Func:
		l.add("func %s%s%s", o.Name(), l.typeParameters(o.Signature().TypeParams()), l.signature(o.Signature()))
	case *types.TypeName:
		t := types.Unalias(o.Type())
		named, ok := t.(*types.Named)
		// An alias is the only name that users have for an internal type, so the members are listed under it.
		if ok && (!o.IsAlias() || strings.Contains(named.String(), "/internal/")) {
			l.named(o.Name()+l.typeParameters(named.TypeParams()), named)
		} else {
			l.add("type %s = %s", o.Name(), l.text(t))
		}
	}
}

func (l *lister) named(name string, t *types.Named) {
	switch u := t.Underlying().(type) {
	case *types.Interface:
		// One line, because an added method breaks those who implement it.
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name()+l.signature(m.Signature()))
		}
		l.add("type %s interface { %s }", name, strings.Join(methods, "; "))
		return
	case *types.Struct:
		l.add("type %s struct", name)
		for field := range u.Fields() {
			if field.Exported() {
				l.add("field %s.%s %s", name, field.Name(), l.text(field.Type()))
			}
		}
	default:
		l.add("type %s %s", name, l.text(u))
	}
	ofValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if !m.Obj().Exported() {
			continue
		}
		receiver := name
		if ofValue.Lookup(nil, m.Obj().Name()) == nil {
			receiver = "*" + name
		}
		l.add("method (%s) %s%s", receiver, m.Obj().Name(), l.signature(m.Type().(*types.Signature)))
	}
}

func (l *lister) typeParameters(list *types.TypeParamList) string {
	var each []string
	for p := range list.TypeParams() {
		each = append(each, p.Obj().Name()+" "+l.text(p.Constraint()))
	}
	if each == nil {
		return ""
	}
	return "[" + strings.Join(each, ", ") + "]"
}

// signature leaves out the names of parameters and results, which may change.
func (l *lister) signature(s *types.Signature) string {
	tuple := func(vars *types.Tuple) (each []string) {
		for v := range vars.Variables() {
			each = append(each, l.text(v.Type()))
		}
		return each
	}
	parameters, results := tuple(s.Params()), strings.Join(tuple(s.Results()), ", ")
	if last := len(parameters) - 1; s.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	if s.Results().Len() > 1 {
		results = "(" + results + ")"
	}
	return strings.TrimSpace("(" + strings.Join(parameters, ", ") + ") " + results)
}

// majorVersion matches the end of an import path whose types are not those of an earlier version.
var majorVersion = regexp.MustCompile(`/v\d+$`)

func (l *lister) text(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		return "func" + l.signature(s)
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == l.pkg {
			return ""
		}
		return p.Name() + majorVersion.FindString(p.Path())
	})
}
