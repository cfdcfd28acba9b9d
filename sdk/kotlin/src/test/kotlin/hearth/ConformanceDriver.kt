package hearth

import hearth.rest.models.AgentEvent
import hearth.rest.models.Content
import hearth.rest.models.GenerateRequest
import hearth.rest.models.SingleTurnRequest
import hearth.rest.models.TokenRequest
import hearth.rest.models.Tool
import hearth.rest.models.TurnRequest
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.firstOrNull
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withContext
import kotlinx.serialization.Serializable
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonNull
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.JsonPrimitive
import kotlinx.serialization.json.buildJsonObject
import kotlinx.serialization.json.decodeFromJsonElement
import kotlinx.serialization.json.encodeToJsonElement
import kotlinx.serialization.json.jsonObject
import kotlinx.serialization.json.jsonPrimitive
import kotlinx.serialization.json.put
import java.io.IOException
import kotlin.time.Duration.Companion.seconds

@Serializable
private class Command(
    val op: String,
    val url: String = "",
    val token: String? = null,
    val session: String = "",
    val instructions: String? = null,
    val history: List<Content>? = null,
    val agent: String? = null,
    val title: String? = null,
    val metadata: JsonObject? = null,
    val id: String = "",
    val owner: String? = null,
    val document: String = "",
    val text: String = "",
    val tools: List<Tool>? = null,
    val approver: Boolean = false,
    val request: JsonElement = JsonNull,
    val textOnly: Boolean = false,
    val leaveAt: String? = null,
    val cancelAt: String? = null,
)

@Serializable
private class ApprovalReply(val approved: Boolean = false, val cancel: Boolean = false)

private fun printMessage(key: String, value: JsonElement) = System.out.write("${JsonObject(mapOf(key to value))}\n".toByteArray())

private val input = System.`in`.bufferedReader()

private suspend fun readMessage(): String? = withContext(Dispatchers.IO) { input.readLine() }

private fun buildTool(tool: Tool) =
    FunctionTool(tool.name, "", buildJsonObject { put("type", "object") }, tool.needsApproval == true) { args ->
        printMessage("toolRun", JsonPrimitive(tool.name))
        check(tool.name != "broken") { "no stock" }
        if (tool.name == "nothing") JsonNull else args
    }

private class Driver {
    private lateinit var client: HearthClient
    private val sessions = mutableMapOf<String, HearthSession>()

    suspend fun executeCommand(command: Command): JsonElement {
        val id = command.session
        val session by lazy { sessions.getValue(id) }
        val tools = command.tools?.map(::buildTool)
        val approve: Approver? = if (command.approver) { call -> askApproval(id, call.name) } else null
        when (command.op) {
            "connect" -> client = HearthClient(command.url, command.token).also { sessions.clear() }
            "open" -> return addSession(openSession(command, tools, approve))
            "import" -> return addSession(client.importSession(id, command.document, tools.orEmpty(), approve))
            "run" -> return readStream(command, session.run(json.decodeFromJsonElement<TurnRequest>(command.request)))
            "singleTurn" -> readStream(command, runSingleTurn(command, tools.orEmpty()))
            "generate" -> readStream(command, client.generate(json.decodeFromJsonElement<GenerateRequest>(command.request)))
            "rejoin" -> readStream(command, session.rejoin(checkNotNull(session.get().activeTurn)))
            "observe" -> readStream(command, session.observe(checkNotNull(session.get().activeTurn)))
            "get" -> return json.encodeToJsonElement(session.get())
            "export" -> return JsonPrimitive(session.export())
            "list" -> return json.encodeToJsonElement(client.listSessions().toList().map { it.id })
            "search" -> return json.encodeToJsonElement(client.listSessions(command.text).toList())
            "update" -> return json.encodeToJsonElement(session.update(command.title, command.metadata))
            "prompt" -> return json.encodeToJsonElement(session.previewPrompt(command.text))
            "trace" -> return json.encodeToJsonElement(session.getTrace(command.id))
            "agents" -> return json.encodeToJsonElement(client.listAgents())
            "createToken" -> return json.encodeToJsonElement(createToken(json.decodeFromJsonElement(command.request)))
            "listTokens" -> return json.encodeToJsonElement(client.listTokens(command.owner))
            "revokeToken" -> client.revokeToken(command.id)
            "deleteOwner" -> client.deleteOwner(checkNotNull(command.owner))
            "draft" -> session.draft(command.text)
            "close" -> session.close()
            "delete" -> sessions[id]?.delete() ?: client.deleteSession(id)
            "clear" -> client.clearAllSessions()
            else -> error("unknown op ${command.op}")
        }
        return JsonNull
    }

    private suspend fun openSession(command: Command, tools: List<FunctionTool>?, approve: Approver?) = with(command) {
        client.getOrCreateSession(session, instructions, tools, history, agent, title, metadata, approve)
    }

    private fun runSingleTurn(command: Command, tools: List<FunctionTool>): Flow<AgentEvent> {
        val request = json.decodeFromJsonElement<SingleTurnRequest>(command.request)
        return client.runSingleTurn(checkNotNull(request.text), tools = tools, agent = request.agent)
    }

    private suspend fun createToken(request: TokenRequest) =
        client.createToken(request.owner, request.agents, request.expiresIn?.seconds)

    private fun addSession(session: HearthSession): JsonElement {
        sessions[session.id] = session
        return JsonPrimitive(session.created)
    }

    private suspend fun askApproval(sessionId: String, toolName: String): Boolean {
        printMessage("approval", JsonPrimitive(toolName))
        val reply = json.decodeFromString<ApprovalReply>(checkNotNull(readMessage()))
        if (reply.cancel) sessions.getValue(sessionId).cancel()
        return reply.approved
    }

    private suspend fun readStream(command: Command, events: Flow<AgentEvent>): JsonElement {
        if (command.textOnly) return JsonPrimitive(events.textTokens().toList().joinToString(""))
        events.firstOrNull { event ->
            val encoded = json.encodeToJsonElement(event)
            printMessage("event", encoded)
            val type = encoded.jsonObject.getValue("type").jsonPrimitive.content
            if (type == command.cancelAt) sessions.getValue(command.session).cancel()
            type == command.leaveAt
        }
        return JsonNull
    }
}

/** The Kotlin SDK's driver for the conformance suite; see sdk/conformance/README.md. */
fun main() = runBlocking {
    val driver = Driver()
    while (true) {
        val command = json.decodeFromString<Command>(readMessage() ?: break)
        try {
            printMessage("value", driver.executeCommand(command))
        } catch (error: IOException) {
            val apiError = error as? HearthException
            val problem = apiError?.problem?.let { json.encodeToJsonElement(it) }
            printMessage("error", problem ?: buildJsonObject { put("code", apiError?.code ?: "connection_failed") })
        }
    }
}
