// Package mcp tests weir mcp as users run it: between the official clients and
// the reference servers, and as many processes on one limited tool.
package mcp
