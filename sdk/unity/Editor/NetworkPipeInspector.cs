using UnityEditor;

namespace Culvert.Unity
{
    /// <summary>Shows a pipe's settings, and in Play mode its state.</summary>
    [CustomEditor(typeof(NetworkPipe), true)]
    public class NetworkPipeInspector : Editor
    {
        /// <inheritdoc/>
        public override void OnInspectorGUI()
        {
            serializedObject.Update();
            DrawSettings();
            serializedObject.ApplyModifiedProperties();
            if (EditorUserBuildSettings.activeBuildTarget == BuildTarget.WebGL)
            {
                EditorGUILayout.HelpBox(CulvertRuntime.WebGLUnsupported, MessageType.Error);
            }
            if (EditorApplication.isPlaying && target is NetworkPipe pipe)
            {
                EditorGUILayout.HelpBox(pipe.IsConnected ? "Connected" : pipe.Error?.Message ?? "Not connected", MessageType.None);
            }
        }

        /// <inheritdoc/>
        public override bool RequiresConstantRepaint() => EditorApplication.isPlaying;

        /// <summary>Draws the fields.</summary>
        protected virtual void DrawSettings() => DrawPropertiesExcluding(serializedObject, "m_Script");
    }
}
