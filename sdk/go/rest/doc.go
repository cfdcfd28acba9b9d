// Package rest is the client generated from the contract: one method for each
// route. Reach it through hearth.Client.REST, which adds the token and converts
// error responses to *hearth.Error.
package rest
