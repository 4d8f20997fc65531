package crd

import (
	"slices"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// MarkColumn names a printer column that a migration gives the old versions. The
// server builds a kind's tables and its storage from one spec, so a table that
// has the column shows where that server stores objects. Discovery does not.
const MarkColumn = "Migrating"

const columns = "additionalPrinterColumns"

// Mark returns the description of v's [MarkColumn], or "" if it has none.
func (v Version) Mark() string {
	all := jsonvalue.AsList(v[columns])
	if i := slices.IndexFunc(all, isMark); i >= 0 {
		return jsonvalue.AsString(jsonvalue.AsObject(all[i])["description"])
	}
	return ""
}

// WithMark returns v with that mark, or without one if it is "".
func (v Version) WithMark(mark string) Version {
	all := slices.DeleteFunc(slices.Clone(jsonvalue.AsList(v[columns])), isMark)
	if mark != "" {
		all = append(all, jsonvalue.Object{"name": MarkColumn, "description": mark, "type": "string", "jsonPath": ".none", "priority": int64(1)})
	}
	if len(all) == 0 {
		return jsonvalue.With(v, nil, columns)
	}
	return jsonvalue.With(v, all, columns)
}

func isMark(column any) bool {
	return jsonvalue.AsObject(column)["name"] == MarkColumn && jsonvalue.AsObject(column)["jsonPath"] == ".none"
}
