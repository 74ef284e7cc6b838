package inject

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const transferOption = "--kv-transfer-config"

// The members of that option's value.
const (
	keyConnector  = "kv_connector"
	keyRole       = "kv_role"
	keyExtra      = "kv_connector_extra_config"
	keyPolicy     = "kv_load_failure_policy"
	keyConnectors = "connectors"
)

const (
	multiConnector   = "MultiConnector"
	storeConnector   = "MooncakeStoreConnector"
	lmCacheConnector = "LMCacheConnectorV1"
	ascendConnector  = "AscendStoreConnector"
)

// connectorAliases are other names under which vLLM finds the same connector.
var connectorAliases = map[string]string{"LMCacheConnectorV1Dynamic": lmCacheConnector, "MooncakeConnectorStoreV1": ascendConnector}

// blockingConnectors can load within the forward pass. Recomputing after such a load has failed is
// reported to give wrong output (vllm#49250), so beside them a failed load is left to fail its request.
var blockingConnectors = []string{lmCacheConnector, ascendConnector, "FlexKVConnectorV1", "MoRIIOConnector", "UMBPStoreConnector"}

func connectorName(config jsonObject) string {
	name := config.text(keyConnector)
	if usual, isAlias := connectorAliases[name]; isAlias {
		return usual
	}
	return name
}

// transferConfig is the value of --kv-transfer-config: one connector, or several in a MultiConnector.
type transferConfig struct {
	top jsonObject
	// connectors holds top itself, unless that is a MultiConnector.
	connectors []jsonObject
}

func parseTransferConfig(text string) (_ *transferConfig, ok bool) {
	t := &transferConfig{top: parseObject([]byte(text))}
	switch connectorName(t.top) {
	case "":
		return nil, false
	case multiConnector:
		err := json.Unmarshal(t.top.object(keyExtra)[keyConnectors], &t.connectors)
		return t, err == nil
	}
	t.connectors = []jsonObject{t.top}
	return t, true
}

func (t *transferConfig) find(names ...string) jsonObject {
	if i := slices.IndexFunc(t.connectors, func(c jsonObject) bool { return slices.Contains(names, connectorName(c)) }); i >= 0 {
		return t.connectors[i]
	}
	return nil
}

// add puts a connector last, since vLLM loads from the first that has the tokens, and a prefill
// server's transfer must come before the store.
func (t *transferConfig) add(connector jsonObject) {
	if len(t.top) == 0 {
		t.top = connector
	} else if own := t.top; connectorName(own) != multiConnector {
		// vLLM itself reads the general members from the outer object, and only there.
		t.top = maps.Clone(own)
		t.top.setText(keyConnector, multiConnector)
		delete(t.top, keyExtra)
		delete(t.top, "kv_connector_module_path")
		delete(own, keyPolicy)
		delete(own, "engine_id")
	}
	t.connectors = append(t.connectors, connector)
}

func (t *transferConfig) String() string {
	if connectorName(t.top) == multiConnector {
		extra := t.top.object(keyExtra)
		extra[keyConnectors] = json.RawMessage(engineJSON(t.connectors))
		t.top.setObject(keyExtra, extra)
	}
	return t.top.String()
}

// requireConnector gives vLLM the engine's connector, beside any that the Pod has.
func (c *invocation) requireConnector(check func(extra jsonObject)) {
	name := c.engine.connector
	for _, option := range c.options {
		if strings.HasPrefix(option.Name, transferOption+".") {
			c.refuseOption(option, "vLLM would use it instead of the injected connector; give "+transferOption+" as one JSON value")
			return
		}
	}
	if c.connectorOutOfSight() {
		c.leaveConnectorToGuard()
		return
	}
	option, found := c.last(transferOption)
	config, readable := parseTransferConfig(option.Value().Text)
	switch {
	case readable:
	case !found:
		config = &transferConfig{}
	case option.Word.Overridable:
		c.warn(c.entryPath(option.Word.Entry), "%s cannot be read, and is overridden; give it as literal JSON to keep its connector", transferOption)
		config, found = &transferConfig{}, false
	default:
		c.refuseOption(option, "the store's connector cannot be added to it; give it as literal JSON with a "+keyConnector+", or "+skipRemedy)
		return
	}
	before := config.String()
	if name != ascendConnector && config.find(ascendConnector) != nil {
		c.refuseOption(option, fmt.Sprintf("this is the connector of %s; set the engine annotation to that", engineAscend))
		return
	}
	c.checkDynamo(config)

	connector := config.find(name)
	if connector == nil {
		config.add(c.newConnector())
	} else if c.role != "" && connector.text(keyRole) != c.connectorRole() {
		c.refuseOption(option, fmt.Sprintf("the role %s needs %s %s; make them agree, or remove the annotation", c.role, keyRole, c.connectorRole()))
	}
	if check != nil {
		check(connector.object(keyExtra))
	}
	c.recomputeFailedLoads(config)

	if after := config.String(); !found {
		c.command.Append(transferOption, after)
	} else if after != before {
		c.command.SetValue(option, after)
	}
}

func (in *injection) newConnector() jsonObject {
	connector := jsonObject{}
	connector.setText(keyConnector, in.engine.connector)
	connector.setText(keyRole, in.connectorRole())
	return connector
}

func (in *injection) connectorRole() string {
	switch in.role {
	case rolePrefill:
		return "kv_producer"
	case roleDecode:
		return "kv_consumer"
	}
	return "kv_both"
}

// recomputeFailedLoads replaces vLLM's default, which answers 500 if a block is lost between lookup and load.
func (in *injection) recomputeFailedLoads(config *transferConfig) {
	if _, own := config.top[keyPolicy]; own {
		return
	}
	blocking := config.find(blockingConnectors...)
	switch {
	case blocking == nil:
		config.top.setText(keyPolicy, "recompute")
	case connectorName(blocking) != in.engine.connector:
		in.warn(in.path, "a lost block will fail its request, since vLLM may not recompute safely beside %s; set %s yourself to choose", connectorName(blocking), keyPolicy)
	}
}
