package hearth

import kotlinx.coroutines.delay
import java.io.IOException
import java.net.ConnectException
import java.net.UnknownHostException

private const val MAX_RETRIES = 20
private const val INITIAL_DELAY_MILLIS = 50L
private const val MAX_DELAY_MILLIS = 2000L

/**
 * Delays the attempts at an idempotent request by about 30 s in all, which spans a restart of the server. [connected] is
 * whether the server has been reached, which makes a failed connect and a shutdown transient.
 */
internal class Backoff(private var connected: Boolean) {
    private var failureCount = 0

    /** Suspends if the attempt that ended in [error] should be repeated, and otherwise throws it. */
    suspend fun waitToRetry(error: IOException) {
        val isTransient = when (error) {
            // An empty code comes from a proxy without its upstream.
            is HearthException -> if (error.code.isEmpty()) error.status >= 502 else error.code == "shutting_down" && connected

            is ConnectException, is UnknownHostException -> connected

            else -> true
        }
        if (!isTransient || failureCount == MAX_RETRIES) throw error
        connected = true
        delay(minOf(INITIAL_DELAY_MILLIS shl failureCount++, MAX_DELAY_MILLIS))
    }
}
